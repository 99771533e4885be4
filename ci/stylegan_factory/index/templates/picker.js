const { project, offers, families, torchBuilds } = JSON.parse(element("data").textContent);
const FIELDS = ["version", "platform", "card", "list"];

const listOf = (offer) => offer.tag.split(".").slice(1).join(".");
const isLive = (offer) => offer.yanked === null;
const familiesWith = (offer, code) => families[offer.platform].filter((family) => offer.covers[family.sm]?.code === code);
const names = (some) => some.map((family) => family.name).join(", ");

// Where the universal wheel has no kernels for a system, the next best. Any tag works beside any torch.
function substitute(here, universal, card) {
  const merit = (offer) => familiesWith(offer, "cubin").length + 100 * (offer.covers[card?.sm]?.code === "cubin");
  const release = (offer) => offer.version.split("+")[0];
  const tagged = here.filter((offer) => offer.tag !== "universal" && isLive(offer));
  // pip would prefer a newer pure wheel from PyPI to an earlier version.
  const current = tagged.filter((offer) => !universal || release(offer) === release(universal));
  return [...current, universal?.with_kernels].filter(Boolean).sort((a, b) => merit(b) - merit(a))[0];
}

// Everything that the page shows follows from the four fields, by way of this.
function choose(state) {
  const wanted = readPaste(state.version);
  const family = families[state.platform].find((each) => each.cards.includes(state.card));
  const card = family && { ...family, name: state.card };
  const here = offers.filter((offer) => offer.platform === state.platform);
  const forTorch = here.filter((offer) => offer.torch && isLive(offer));
  const ofBuild = here.filter((offer) => offer.torch && buildOf(offer) === buildOf(wanted));
  const lists = ofBuild.filter(isLive);
  const universal = here.find((offer) => offer.tag === "universal" && isLive(offer));
  // A named list drops cards, so it is taken only when it is asked for.
  const own = lists.find((offer) => listOf(offer) === state.list) || lists.find((offer) => !listOf(offer));
  const instead = !own && !universal?.has_kernels && substitute(here, universal, card);
  // A Jetson's torch comes from NVIDIA, and PyTorch's early builds are for x86-64 alone.
  const candidates = state.platform !== "linux_aarch64" ? [...torchBuilds, ...forTorch] : forTorch;
  return {
    wanted,
    card,
    builds: [...new Set(forTorch.map(buildOf))],
    lists,
    own,
    universal,
    instead,
    offer: own || instead || universal,
    yanked: ofBuild.find((offer) => !isLive(offer) && !listOf(offer)),
    unusable: mismatch(wanted, card, card?.name.startsWith("Jetson") ? [] : candidates),
  };
}

function whatWasRead(text, { torch, cuda, device }) {
  if (!text.trim()) return "";
  if (!torch) return "No torch version was found in that.";
  const build = device ? `built for ${device}` : cuda ? `CUDA ${cuda}` : "no CUDA version";
  return `Read: torch ${torch}, ${build}.`;
}

function why({ wanted, own, instead, yanked, offer }) {
  if (isTooOld(wanted)) return "";
  if (own) return `This wheel was compiled by CUDA ${own.cuda}, for torch ${own.torch}.`;
  if (instead) {
    const lack = "This system's newest universal wheel is missing or yanked";
    return `${lack}, so the command takes ${instead.version}, which also works beside every torch from ${OLDEST_TORCH}.`;
  }
  if (!wanted.torch) return offer ? `The universal wheel works beside every torch from ${OLDEST_TORCH}.` : "";
  if (yanked) return `Its own wheel was yanked (${yanked.yanked}), so it takes the universal wheel.`;
  if (wanted.device) return "It takes the universal wheel.";
  if (!wanted.cuda) return "It takes the universal wheel, which fits every CUDA version.";
  return "It has no wheel of its own on this system, so it takes the universal wheel.";
}

function unsupported({ wanted }) {
  if (!isTooOld(wanted)) return "";
  return `torch ${wanted.torch} is not supported. Install ${OLDEST_TORCH} or newer first, or pip will replace it with the newest.`;
}

function covered({ wanted, offer, card, unusable }) {
  if (!card || !offer?.covers[card.sm] || unusable || isTooOld(wanted)) return "";
  const covers = `It covers the ${card.name} (sm_${card.sm})`;
  if (offer.covers[card.sm]?.code === "cubin") return `${covers}.`;
  return `${covers} through PTX, which the driver compiles on first use.`;
}

function warnings({ wanted, own, lists, universal, offer, card, unusable }, platform) {
  const slower = "The operators still work there, as plain PyTorch, which is slower.";
  const build = `A clone on Linux, or in WSL, makes one with: ci/factory build --only universal-${platform}`;
  if (!offer) return ["This index has no wheel for this system, so this command installs nothing.", build];
  if (!offer.has_kernels) {
    if (platform === "any") return ["This system gets no kernels.", slower];
    return ["This system gets no kernels. Its wheels with kernels are missing from this index, or yanked.", slower, build];
  }
  if (unusable && (wanted.cuda || wanted.device)) return [unusable];
  const found = unusable ? [unusable] : [];
  if (wanted.device === "CPU") found.push("This torch cannot use a GPU, so only the CPU kernels run.");
  else if (wanted.device) found.push(`${wanted.device} devices get no kernels. ${slower}`);
  if (card && !offer.covers[card.sm]) {
    const remedy = universal?.covers[card.sm] ? "The universal wheel covers it: clear the torch version." : slower;
    found.push(`This wheel has no code for the ${card.name} (sm_${card.sm}). ${remedy}`);
  }
  const full = own && listOf(own) && (lists.find((each) => !listOf(each)) || universal);
  if (full) {
    const dropped = familiesWith(own, undefined).filter(({ sm }) => full.covers[sm]);
    const slowed = familiesWith(own, "ptx").filter(({ sm }) => full.covers[sm]?.code === "cubin");
    if (dropped.length) found.push(`The ${listOf(own)} list drops these cards: ${names(dropped)}.`);
    if (slowed.length) found.push(`The ${listOf(own)} list has only PTX for: ${names(slowed)}.`);
  }
  return found;
}

function setText(id, text) {
  element(id).textContent = text;
  element(id).hidden = !text;
}

function setLines(id, lines) {
  element(id).replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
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

function showDetails({ offer, card }, address) {
  element("details").hidden = !offer;
  if (!offer) return;
  const [ready, compiled] = [names(familiesWith(offer, "cubin")), names(familiesWith(offer, "ptx"))];
  element("wheel").textContent = `${offer.version}, ${(offer.size / 1e6).toFixed(1)} MB`;
  element("cards").textContent = [ready, compiled && `compiled on first use: ${compiled}`].filter(Boolean).join("; ") || "None";
  element("images").textContent = offer.images.join(", ") || "None: this wheel is plain PyTorch";
  element("simple").textContent = `${address}simple/`;
  const own = offer.covers[card?.sm]?.driver;
  const drivers = own ? [`For the ${card.name}: ${own}`] : offer.drivers;
  setLines("drivers", drivers.length ? drivers : [offer.has_kernels ? "Not recorded" : "None"]);
  setLines("verified", offer.ran);
}

function show(state) {
  const choice = choose(state);
  if (element("version").value !== state.version) element("version").value = state.version;
  element("platform").value = state.platform;
  const named = (name) => [name, name];
  setOptions("known", [["Any other", ""], ...choice.builds.map(named)], buildOf(choice.wanted));
  const cards = families[state.platform].flatMap((family) => family.cards);
  cards.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  setOptions("card", [["Any", ""], ...cards.map(named)], state.card);
  const lists = choice.lists.map(listOf).filter(Boolean);
  setOptions("list", [["default", ""], ...lists.map(named)], state.list);
  element("card-field").hidden = !cards.length;
  element("list-field").hidden = !lists.length;
  element("how").hidden = Boolean(choice.wanted.cuda);

  element("read").textContent = whatWasRead(state.version, choice.wanted);
  element("why").textContent = why(choice);
  element("covered").textContent = covered(choice);
  setText("unsupported", unsupported(choice));
  element("version").ariaInvalid = isTooOld(choice.wanted);
  setText("warning", warnings(choice, state.platform).join(" "));
  const { offer, universal } = choice;
  const page = offer && offer.tag !== "universal" ? `${offer.tag}/` : ".";
  showDetails(choice, showCommands(page, offer && offer === universal?.with_kernels ? `==${offer.version}` : ""));
  element("table").open = Boolean(state.table);
}

function update() {
  const state = Object.fromEntries(FIELDS.map((id) => [id, element(id).value]));
  state.table = element("table").open;
  show(state);
  history.replaceState(state, "");
}

// After Back or a reload, a browser restores some fields and tells no script. So the form opts out
// of that, and the fields and the table's state are kept in the history entry.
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
element("table").addEventListener("toggle", update);
element("picker").addEventListener("submit", (event) => event.preventDefault());
addEventListener("pageshow", restore);
element("picker").hidden = false;
restore();
