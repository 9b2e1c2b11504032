// What surrounds both pages: the language, logging in, errors and questions.
import { $, button, element } from "./elements.js";
import { Refused } from "./service.js";
import { refusalText, switchLanguage, text, translatePage } from "./texts.js";

let drawPage = () => {}, error = null, isLocked = false;

export function redraw() {
  translatePage();
  $("error").textContent = error?.() ?? "";
  if (!isLocked) drawPage();
}

/** `message` gives the text, so that it follows the language. */
export function showError(message) {
  error = message;
}

/** Nothing of a patient stays on the screen for whoever logs in next. */
function lock() {
  isLocked = true;
  for (const node of document.querySelectorAll("main, dialog, .private")) node.remove();
  $("sign-in").hidden = false;
  $("token").focus();
}

/** Shows why the service refused. Any other error is a fault of the page, and is thrown again. */
export function showRefusal(refusal) {
  const needsToken = refusal.status === 401 || refusal.code === "shared_token";
  error = needsToken && !sessionStorage.token ? null : () => refusalText(refusal);
  if (needsToken) lock();
  if (!(refusal instanceof Refused)) throw refusal;
}

/** Makes a listener that shows what went wrong, and then redraws. */
export const action = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  if (isLocked) return;
  error = null;
  try {
    await work(event);
  } catch (refusal) {
    showRefusal(refusal);
  } finally {
    redraw();
  }
};

/**
 * Asks in a dialog. `answers` are the keys of its buttons' texts, of which the first has the focus.
 * It gives the chosen one, or null for Cancel.
 */
export function ask(content, ...answers) {
  const choice = (key, n) => Object.assign(button(text(key), () => dialog.close(key), n ? "" : ".primary"), { autofocus: !n });
  const dialog = element("dialog", {}, ...[content].flat(), element("div.row", {}, ...answers.map(choice), button(text("cancel"), () => dialog.close())));
  // A key that is still held from opening it must not answer it.
  dialog.onkeydown = (event) => !(event.repeat && event.key === "Enter");
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => (dialog.remove(), resolve(dialog.returnValue || null))));
}

/** `load` fetches what the page begins with, and `draw` shows the page's state. */
export async function start(load, draw) {
  $("language").onclick = () => (switchLanguage(), redraw());
  // The page is loaded afresh for each user, so nothing is left in it of the last one.
  $("sign-in").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.token = $("token").value.trim();
    location.reload();
  };
  drawPage = draw;
  await action(load)();
}
