// Requests to the service. The token lasts as long as the tab.

export class Refused extends Error {
  constructor(status, { detail, code, items } = {}) {
    super(detail);
    Object.assign(this, { status, code, items });
  }
}

/** Without `fields`, a GET. A list is sent as one field for each of its items. */
export async function request(route, fields, expectedType = "application/json") {
  const options = { headers: sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {} };
  if (fields) {
    Object.assign(options, { method: "POST", body: new FormData() });
    for (const [name, values] of Object.entries(fields)) {
      for (const value of [values].flat()) options.body.append(name, value);
    }
  }
  const response = await fetch(`v1/${route}`, options).catch(() => {
    throw new Refused("unreachable");
  });
  if (!response.ok) throw new Refused(response.status, (await response.json().catch(() => null)) ?? {});
  // A hospital's proxy may answer with its own sign-in page, and call that a success.
  if (!response.headers.get("Content-Type")?.startsWith(expectedType)) throw new Refused("stranger");
  return response;
}

export async function getJson(route, fields) {
  return (await request(route, fields)).json().catch(() => {
    throw new Refused("stranger");
  });
}

export const askModel = (model, route, fields) => getJson(`models/${encodeURIComponent(model.name)}/${route}`, fields);
