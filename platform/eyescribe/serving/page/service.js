// Requests to the service. The token lasts as long as the tab.

export class Refused extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** Without `fields`, a GET. A list is sent as one field for each of its items. */
export async function request(route, fields) {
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
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Refused(response.status, detail);
}

export async function askModel(model, route, fields) {
  return (await request(`models/${encodeURIComponent(model.name)}/${route}`, fields)).json();
}
