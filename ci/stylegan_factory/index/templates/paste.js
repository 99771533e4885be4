// Each gives major, minor, and the rest of that word with the next, where the build is named.
const NAMED_TORCH = /(?<![\w-])(?:py)?torch(?:[ ._]*version_*)?[^\w.]*v?(\d)\.(\d\d?)(?!\d)(\S*\s*\S*)/;
const BARE_TORCH = /(?<![\w.])v?(?!1\.(?:1[5-9]|[2-9]\d))([0-2])\.(\d\d?)(?!\d)(\S*\s*\S*)/; // 1.14 was the last 1.x
// A version that follows a name is that thing's, as in "Python 2.7". These words are no names.
const NO_NAMES = "version|is|have|has|got|use|uses|using|on|with|run|running|installed|its|mine|v";
const OTHER_VERSIONS = new RegExp(
  String.raw`(?<![\w.+])(?!(?:${NO_NAMES})\b|v\d)[a-z][\w-]*(?:[ ._]+version_*(?: is)?)?[^\w.,;]+v?\d+\.\d[\w.+]*`,
  "g",
);

// Ways to name the CUDA that torch was built for, the surest first. Each gives major and minor.
const CUDA_PATTERNS = [
  /cuda used to build pytorch\W*(\d+)\.(\d)/,
  /(?:^|[^a-z])cu(9|[1-9]\d)(\d)(?!\d)/, // 1.12.1+cu116, .../whl/cu116
  /(?:cudatoolkit|pytorch-cuda)\W*(\d+)\.(\d)/,
  /cuda(9|[1-9]\d)(\d)(?![\d.])/, // conda-forge's cuda118_py311
  /cuda(?:[ _-]?version)?[^\w.]*(\d+)\.(\d)/,
  /(?:^|\d\S*[\s,'"]+)(9|[1-9]\d)\.(\d)\W*$/, // 1.12.1 11.6
];

// Reads what people paste: a version, a pip or conda line, a sentence, or torch's collect_env.
// Gives `torch` and `cuda` as "major.minor" or null, and `device` if the build is not for CUDA.
function readPaste(pasted) {
  const text = pasted.slice(0, 20000).toLowerCase().replaceAll("%2b", "+");
  const torch = NAMED_TORCH.exec(text) || BARE_TORCH.exec(text.replace(OTHER_VERSIONS, " "));
  const build = torch ? torch[3] : text;
  const ownCuda = /^\S*\+cu(\d\d?)(\d)(?!\d)/.exec(build);
  let device = null;
  if (!ownCuda) {
    if (/rocm[ _]?\d|\+rocm/.test(text)) device = "ROCm";
    else if (/[+/]xpu/.test(text)) device = "XPU";
    else if (/(?<![a-z])cpu(?![a-z:])|\bnone\b/.test(build) || /cpuonly|whl\/cpu/.test(text)) device = "CPU";
  }
  const cuda = ownCuda || CUDA_PATTERNS.map((pattern) => pattern.exec(text)).find(Boolean);
  return {
    torch: torch && `${torch[1]}.${Number(torch[2])}`,
    cuda: cuda && !device ? `${cuda[1]}.${cuda[2]}` : null,
    device,
  };
}
