// Whether a build of torch can use a card. A build is `torch` and `cuda`, each as "major.minor".
const OLDEST_TORCH = "1.6";

const rank = (version) => version.split(".").reduce((sum, part) => 1000 * sum + Number(part), 0);
const buildOf = ({ torch, cuda }) => `${torch}+cu${cuda?.replace(".", "")}`;
const isTooOld = ({ torch }) => Boolean(torch) && rank(torch) < rank(OLDEST_TORCH);

function canUse({ torch, cuda }, card) {
  const isDropped = card.dropped_by.some((by) => rank(torch) >= rank(by.torch) && rank(cuda) >= rank(by.cuda));
  return rank(cuda) >= rank(card.first_cuda) && !isDropped;
}

// The nearest torch, since a repository is tied to its version; then the CUDA with the oldest driver.
function nearestThatCanUse(card, torch, builds) {
  const distance = (build) => Math.abs(rank(build.torch) - rank(torch));
  const able = builds.filter((build) => canUse(build, card));
  return able.sort((a, b) => distance(a) - distance(b) || rank(a.cuda) - rank(b.cuda))[0];
}

// Why the pasted torch cannot use the card, and which would. Empty if it can.
function mismatch(wanted, card, builds) {
  if (!card || !wanted.torch || isTooOld(wanted)) return "";
  if (wanted.cuda && canUse(wanted, card)) return "";
  const better = nearestThatCanUse(card, wanted.torch, builds);
  const which = better ? `torch ${buildOf(better)}` : "a torch that is built for the card";
  if (!wanted.cuda && !wanted.device) {
    return `Not every torch can use the ${card.name}: ${which} can. Paste yours with its CUDA version to check it.`;
  }
  let cause = `it is built for ${wanted.device || `CUDA ${wanted.cuda}`}`;
  if (wanted.cuda) {
    const isEarly = rank(wanted.cuda) < rank(card.first_cuda);
    cause += isEarly ? `, and the card needs ${card.first_cuda} or newer` : `, without sm_${card.sm}`;
  }
  return `This torch cannot use the ${card.name}, whichever wheel you add: ${cause}. First install ${which}.`;
}
