const element = (id) => document.getElementById(id);

// Point the install commands at a page, which is given relative to this one. Returns its address.
function showCommands(page, pin = "") {
  const address = new URL(page, location.href).href;
  const word = /^[\w:/.%~+@-]+$/.test(address) ? address : `"${address}"`;
  for (const id of ["command", "switch"]) {
    element(id).textContent = element(id).textContent.replace(/(==\S+)? -f .*/, () => `${pin} -f ${word}`);
  }
  forgetCopy();
  return address;
}

function forgetCopy() {
  for (const button of document.querySelectorAll("[data-copies]")) button.textContent = "Copy";
}

async function copy(button) {
  const command = element(button.dataset.copies);
  getSelection().selectAllChildren(command);
  forgetCopy();
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    // Plain HTTP has no clipboard object.
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
}

for (const button of document.querySelectorAll("[data-copies]")) {
  button.addEventListener("click", () => copy(button));
  button.hidden = false;
}
