const { project, offers, cards } = JSON.parse(element("data").textContent);
const FIELDS = ["version", "platform", "card", "list"];

const buildOf = ({ torch, cuda }) => `${torch}+cu${cuda?.replace(".", "")}`;
const listOf = (offer) => offer.tag.split(".").slice(1).join(".");
const isLive = (offer) => offer.yanked === null;
const namesWith = (offer, code) =>
  cards[offer.platform].map((card) => card.name).filter((name) => offer.cards[name] === code);

// Everything that the page shows follows from the four fields, by way of this.
function choose(state) {
  const wanted = readPaste(state.version);
  const here = offers.filter((offer) => offer.platform === state.platform);
  const ofBuild = here.filter((offer) => offer.torch && buildOf(offer) === buildOf(wanted));
  const lists = ofBuild.filter(isLive);
  const universal = here.find((offer) => offer.tag === "universal" && isLive(offer));
  // A named list drops cards, so it is taken only when it is asked for.
  const own = lists.find((offer) => listOf(offer) === state.list) || lists.find((offer) => !listOf(offer));
  return {
    wanted,
    builds: [...new Set(here.filter((offer) => offer.torch && isLive(offer)).map(buildOf))],
    lists,
    own,
    universal,
    offer: own || universal,
    yanked: ofBuild.find((offer) => !isLive(offer) && !listOf(offer)),
    card: cards[state.platform].find((card) => card.name === state.card),
  };
}

function whatWasRead(text, { torch, cuda, device }) {
  if (!text.trim()) return "";
  if (!torch) return "No torch version was found in that.";
  const build = device ? `built for ${device}` : cuda ? `CUDA ${cuda}` : "no CUDA version";
  return `Read: torch ${torch}, ${build}.`;
}

function why({ wanted, own, yanked, offer }) {
  if (own) return `This wheel was compiled by CUDA ${own.cuda}, for torch ${own.torch}.`;
  if (!wanted.torch) return offer ? "The universal wheel works beside every torch from 1.6." : "";
  const [major, minor] = wanted.torch.split(".").map(Number);
  if (major * 1000 + minor < 1006) return `${project} needs torch 1.6 or newer, so pip would upgrade torch.`;
  if (yanked) return `Its own wheel was yanked (${yanked.yanked}), so it takes the universal wheel.`;
  if (wanted.device) return "It takes the universal wheel.";
  if (!wanted.cuda) return "It takes the universal wheel, which fits every CUDA version.";
  return "It has no wheel of its own on this system, so it takes the universal wheel.";
}

function covered({ offer, card }) {
  if (!card || !offer?.cards[card.name]) return "";
  const covers = `It covers the ${card.name} (sm_${card.sm})`;
  if (offer.cards[card.name] === "cubin") return `${covers}.`;
  return `${covers} through PTX, which the driver compiles on first use. Your torch must support the card too.`;
}

function warnings({ wanted, own, lists, universal, offer, card }, platform) {
  const slower = "The operators still work there, as plain PyTorch, which is slower.";
  if (!offer) return ["This index has no universal wheel for this system, so this command installs nothing."];
  if (!offer.has_kernels) {
    const because = platform === "any" ? "" : " Its wheel with kernels is missing from this index, or yanked.";
    return [`This system gets no kernels.${because} ${slower}`];
  }
  const found = [];
  if (wanted.device === "CPU") found.push("This torch cannot use a GPU, so only the CPU kernels run.");
  else if (wanted.device) found.push(`${wanted.device} devices get no kernels. ${slower}`);
  if (card && !offer.cards[card.name]) {
    const instead = universal?.cards[card.name] ? "The universal wheel covers it: clear the torch version." : slower;
    found.push(`This wheel has no code for the ${card.name} (sm_${card.sm}). ${instead}`);
  }
  const full = own && listOf(own) && (lists.find((each) => !listOf(each)) || universal);
  if (full) {
    const dropped = namesWith(own, undefined).filter((name) => full.cards[name]);
    const slowed = namesWith(own, "ptx").filter((name) => full.cards[name] === "cubin");
    if (dropped.length) found.push(`The ${listOf(own)} list drops these cards: ${dropped.join(", ")}.`);
    if (slowed.length) found.push(`The ${listOf(own)} list has only PTX for: ${slowed.join(", ")}.`);
  }
  return found;
}

function setOptions(id, options, value) {
  const select = element(id);
  const values = (list) => JSON.stringify(list.map(([, each]) => each));
  // Replacing the options of an open menu would close it.
  if (values([...select.options].map((option) => [option.text, option.value])) !== values(options)) {
    select.replaceChildren(...options.map(([text, each]) => new Option(text, each)));
  }
  select.value = options.some(([, each]) => each === value) ? value : "";
}

function showDetails(offer, address) {
  element("details").hidden = !offer;
  if (!offer) return;
  const [ready, compiled] = [namesWith(offer, "cubin"), namesWith(offer, "ptx")];
  element("wheel").textContent = `${offer.version}, ${(offer.size / 1e6).toFixed(1)} MB`;
  element("cards").textContent =
    [ready.join(", "), compiled.length && `compiled on first use: ${compiled.join(", ")}`].filter(Boolean).join("; ") || "None";
  element("images").textContent = offer.images.join(", ") || "None: this wheel is plain PyTorch";
  element("simple").textContent = `${address}simple/`;
  element("verified").replaceChildren(
    ...offer.ran.map((textContent) => Object.assign(document.createElement("li"), { textContent })),
  );
}

function show(state) {
  const choice = choose(state);
  if (element("version").value !== state.version) element("version").value = state.version;
  element("platform").value = state.platform;
  const named = (name) => [name, name];
  setOptions("known", [["Any other", ""], ...choice.builds.map(named)], buildOf(choice.wanted));
  setOptions("card", [["Any", ""], ...cards[state.platform].map((card) => named(card.name))], state.card);
  const lists = choice.lists.map(listOf).filter(Boolean);
  setOptions("list", [["default", ""], ...lists.map(named)], state.list);
  element("card-field").hidden = !cards[state.platform].length;
  element("list-field").hidden = !lists.length;
  element("how").hidden = Boolean(choice.wanted.cuda);

  element("read").textContent = whatWasRead(state.version, choice.wanted);
  element("why").textContent = why(choice);
  element("covered").textContent = covered(choice);
  element("warning").textContent = warnings(choice, state.platform).join(" ");
  element("warning").hidden = !element("warning").textContent;
  showDetails(choice.offer, showCommands(choice.own ? `${choice.own.tag}/` : "."));
}

function update() {
  const state = Object.fromEntries(FIELDS.map((id) => [id, element(id).value]));
  show(state);
  history.replaceState(state, "");
}

// After Back or a reload, a browser restores some fields and tells no script. So the form opts out
// of that, and the fields are kept in the history entry.
function restore() {
  // Many people install on a Linux server from a Mac, so only Windows is taken as a hint.
  const platform = /Windows/.test(navigator.userAgent) ? "win_amd64" : "linux_x86_64";
  show(history.state || { version: "", platform, card: "", list: "" });
}

element("known").addEventListener("change", () => {
  element("version").value = element("known").value;
  update();
});
element("version").addEventListener("input", update);
for (const id of ["platform", "card", "list"]) element(id).addEventListener("change", update);
element("picker").addEventListener("submit", (event) => event.preventDefault());
addEventListener("pageshow", restore);
element("picker").hidden = false;
restore();
