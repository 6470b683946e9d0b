// Requests to the server. Every address is relative to the page's own, which holds the token.

const STOPPED =
  "The viewer has stopped. What was saved is kept: run cscc view again, and open its new address.";

/** The response, or an Error with the server's own words and, as `missing`, what has moved. */
export async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(STOPPED);
  });
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const { error, missing } = isJson ? await response.json() : { error: await response.text() };
  throw Object.assign(new Error(error), { missing, status: response.status });
}

export const get = async (path, signal) => (await request(path, { signal })).json();

export async function post(path, content) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(content) })).json();
}
