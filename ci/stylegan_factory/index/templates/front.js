"use strict";
const element = (id) => document.getElementById(id);
const { project, cells } = JSON.parse(element("data").textContent);
const listOf = (cell) => cell.tag.split(".").slice(1).join(".");
const withoutDot = (version) => version.replace(".", "");

// Reads "1.12.1+cu116", "torch==2.1.0+cu121", "2.5.1 12.4" and conda's "1.12.1 py3.7_cuda11.6_...".
function parse(text) {
  const torch = /(\d+)\.(\d+)\S*?(?=[+\s,=]|$)/.exec(text);
  if (!torch) return null;
  const rest = text.slice(torch.index + torch[0].length);
  const cuda = /cu(?:da)?[ _]?(\d+\.?\d)/i.exec(rest) || /\s(\d+\.\d)\s*$/.exec(rest);
  return {
    torch: `${torch[1]}.${torch[2]}`,
    cuda: cuda && !/cpu|rocm|xpu/i.test(rest) ? withoutDot(cuda[1]) : null,
    otherDevice: /cpu|rocm|xpu|none/i.test(rest),
  };
}

function whyUniversal(text, wanted) {
  if (!text.trim()) return "The universal wheel works beside every torch from 1.6.";
  if (!wanted) return "That does not look like a torch version. The universal wheel works beside every torch from 1.6.";
  const [major, minor] = wanted.torch.split(".").map(Number);
  if (major * 1000 + minor < 1006) return `${project} needs torch 1.6 or newer, so pip would upgrade torch ${wanted.torch}.`;
  if (wanted.otherDevice) return "This torch is built without CUDA, so it takes the universal wheel.";
  if (!wanted.cuda) return "This names no CUDA version, so it takes the universal wheel, which fits them all.";
  return "This torch build has no wheel of its own on this system, so it takes the universal wheel.";
}

function setOptions(select, options) {
  const before = select.value;
  select.replaceChildren(...options.map(([text, value]) => new Option(text, value)));
  if (options.some(([, value]) => value === before)) select.value = before;
}

function showCell(cell, page) {
  element("details").hidden = !cell;
  if (!cell) return;
  element("wheel").textContent = `${cell.version}, ${(cell.size / 1e6).toFixed(1)} MB`;
  element("images").textContent = cell.images.join(", ") || "None: this wheel is plain PyTorch";
  element("simple").textContent = `${page}simple/`;
  element("verified").replaceChildren(
    ...cell.verified.map((textContent) => Object.assign(document.createElement("li"), { textContent })),
  );
}

function update() {
  const text = element("version").value;
  const wanted = parse(text);
  const here = cells.filter((cell) => cell.platform === element("platform").value);
  const builds = new Set(here.filter((cell) => cell.torch).map((cell) => `${cell.torch}+cu${withoutDot(cell.cuda)}`));
  setOptions(element("known"), [["Any other", ""], ...[...builds].map((build) => [build, build])]);

  const build = wanted ? `${wanted.torch}+cu${wanted.cuda}` : "";
  element("known").value = builds.has(build) ? build : "";
  const fitting = here.filter((cell) => cell.torch && `${cell.torch}+cu${withoutDot(cell.cuda)}` === build);
  setOptions(element("list"), fitting.map((cell) => [listOf(cell) || "default", listOf(cell)]));
  element("list-field").hidden = fitting.length < 2;

  const own = fitting.find((cell) => listOf(cell) === element("list").value);
  const universal = here.find((cell) => !cell.torch) || cells.find((cell) => cell.platform === "any");
  const page = new URL(own ? `${own.tag}/` : ".", location.href).href;
  element("command").textContent = `pip install ${project} -f ${page}`;
  element("copy").textContent = "Copy";
  let why = own ? `Compiled by CUDA ${own.cuda}, for torch ${own.torch}.` : whyUniversal(text, wanted);
  if (!own && !universal) why += " This index has none for this system.";
  element("why").textContent = why;
  showCell(own || universal, page);
}

async function copy() {
  getSelection().selectAllChildren(element("command"));
  try {
    await navigator.clipboard.writeText(element("command").textContent);
    element("copy").textContent = "Copied";
  } catch {
    // Plain HTTP has no clipboard object.
    element("copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
}

// Many people install on a Linux server from a Mac, so only Windows is taken as a hint.
if (/Windows/.test(navigator.userAgent)) element("platform").value = "win_amd64";
element("known").addEventListener("change", () => {
  element("version").value = element("known").value;
  update();
});
element("version").addEventListener("input", update);
element("platform").addEventListener("change", update);
element("list").addEventListener("change", update);
element("copy").addEventListener("click", copy);
element("picker").addEventListener("submit", (event) => event.preventDefault());
element("picker").hidden = false;
update();
