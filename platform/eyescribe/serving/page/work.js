// Work in progress, kept for its author through a reload. It ends with the tab.

const FILES = "eyescribe", DAY_MS = 86_400_000;

/** What one user has begun in this tab, by the name of a case or a study. */
export class Work {
  constructor(user) {
    this.prefix = `work ${JSON.stringify(user)} `;
  }

  get(name) {
    return JSON.parse(sessionStorage.getItem(this.prefix + name));
  }

  /** Null forgets it. */
  set(name, value) {
    if (value) sessionStorage.setItem(this.prefix + name, JSON.stringify(value));
    else sessionStorage.removeItem(this.prefix + name);
  }

  names() {
    return Object.keys(sessionStorage).filter((key) => key.startsWith(this.prefix)).map((key) => key.slice(this.prefix.length));
  }
}

// A file is too large for the tab's own storage, and the browser's outlives the tab. So each is
// encrypted, with a secret that only the tab has.
const cipher = ({ secret }) => ({ name: "AES-GCM", iv: new Uint8Array(secret.slice(32)) });
const keyOf = ({ secret }) => crypto.subtle.importKey("raw", new Uint8Array(secret.slice(0, 32)), "AES-GCM", false, ["encrypt", "decrypt"]);

/** Gives the ticket by which `keptFile` finds it. It cannot where the browser has no room or no TLS. */
export async function keepFile(file) {
  const secret = [...crypto.getRandomValues(new Uint8Array(48))];
  const ticket = { id: `${Date.now()}-${secret.splice(44).join("-")}`, name: file.name, secret };
  try {
    const sealed = await crypto.subtle.encrypt(cipher(ticket), await keyOf(ticket), await file.arrayBuffer());
    await (await caches.open(FILES)).put(`kept/${ticket.id}`, new Response(sealed));
    return { ...ticket, isKept: true };
  } catch {
    return ticket;
  }
}

/** Null if it was not kept. */
export async function keptFile(ticket) {
  const sealed = ticket.isKept && (await caches.match(`kept/${ticket.id}`));
  return sealed ? new File([await crypto.subtle.decrypt(cipher(ticket), await keyOf(ticket), await sealed.arrayBuffer())], ticket.name) : null;
}

/** Deletes these files, and those that closed tabs left over a day ago. */
export async function forgetFiles(tickets) {
  const cache = await globalThis.caches?.open(FILES);
  for (const request of (await cache?.keys()) ?? []) {
    const id = request.url.split("/").at(-1);
    if (tickets.some((ticket) => ticket.id === id) || parseInt(id) < Date.now() - DAY_MS) await cache.delete(request);
  }
}
