// The admin API, the shapes of its answers, and the credential that goes with each request.

/**
 * @typedef {{ subject: string, issuer: string, tenant?: string, client?: string,
 *   groups?: string[], scopes?: string[] }} Caller
 * @typedef {{ caller: Caller, admin: boolean }} Session
 * @typedef {{ served: number, failed: number, refused: number }} Requests
 * @typedef {{ callCount: number, errorCount: number, refusedCount: number,
 *   avgLatencyMs: number }} Counts
 * @typedef {Counts & { id: string, upstream: string, name: string, status: "active" | "disabled",
 *   listedAs?: string, description: string, withheld: boolean, disabledBy?: string,
 *   disabledAt?: string, withheldBecause?: string, mended?: string[] }} Tool
 * @typedef {{ tools: Tool[], partial?: boolean }} Tools
 * @typedef {{ id: string, name: string, version: string, policyDigest: string,
 *   reloadFailed: boolean }} Replica
 * @typedef {Counts & { requests: Requests, topTools: (Counts & { id: string })[],
 *   minutes: (Requests & { start: string })[], disabledTools: number, approvalsWaiting: number,
 *   latestDenials: AuditRecord[], replicas: Replica[], auditWritable: boolean,
 *   partial?: boolean }} Stats
 * @typedef {{ destination: string, reason: string, allow: string, count: number,
 *   at: string }} RefusedConnection
 * @typedef {{ name: string, status: "up" | "down" | "unknown", error: string | null,
 *   transport: string, protocolVersion: string | null, prefix: string, toolCount: number,
 *   withheldCount: number, lastExit: { at: string, cause: string } | null,
 *   sandbox: "default" | "confined" | "off" | null,
 *   refusedConnections?: RefusedConnection[] | null }} Upstream
 * @typedef {{ timestamp: string, hash: string, requestId?: string, event?: string,
 *   method?: string, caller?: Caller, ip?: string, upstream?: string, toolName?: string,
 *   resource?: string, prompt?: string, ask?: string, arguments?: unknown, decision?: string,
 *   rule?: string, category?: string, failed?: boolean, ahead?: boolean, durationMs?: number,
 *   detail?: string, traceId?: string, replica?: string }} AuditRecord
 * @typedef {{ entries: AuditRecord[], truncated?: boolean, partial?: boolean }} Trail
 */

// Not localStorage: the key must end with the tab.
const KEY = "toolward.key";

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} key
 * @returns {Promise<Session>}
 */
export async function signIn(key) {
  const session = await send(key, "POST", "sign-in");
  sessionStorage.setItem(KEY, key);
  return session;
}

/** @returns {string | null} */
export function keptKey() {
  return sessionStorage.getItem(KEY);
}

/** @param {string} [reason] Shown on the sign-in page. */
export function signOut(reason) {
  sessionStorage.removeItem(KEY);
  dispatchEvent(new CustomEvent("signedout", { detail: reason }));
}

/**
 * @template T
 * @param {string} method
 * @param {string} path Under `api/mcp/`.
 * @param {string} [body] JSON text.
 * @returns {Promise<T>}
 */
export async function request(method, path, body) {
  const key = keptKey();
  if (key === null) throw new ApiError(401, "You are signed out.");
  try {
    return await send(key, method, path, body);
  } catch (error) {
    if (error instanceof ApiError && error.status === 401 && key === keptKey()) {
      signOut("Your key or token is no longer valid.");
    }
    throw error;
  }
}

/**
 * @param {string} group
 * @param {string} id
 * @param {string} verb
 * @returns {string}
 */
export function pathOf(group, id, verb) {
  return `${group}/${encodeURIComponent(id.toWellFormed())}/${verb}`;
}

/**
 * @template T
 * @param {string} key
 * @param {string} method
 * @param {string} path
 * @param {string} [body]
 * @returns {Promise<T>}
 */
async function send(key, method, path, body) {
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
  const response = await fetch(`api/mcp/${path}`, { method, headers, body }).catch(() => {
    throw new ApiError(0, "The gateway can't be reached.");
  });
  if (response.ok) return JSON.parse(await response.text(), exactly);
  const failure = await response.json().catch(() => ({}));
  throw new ApiError(response.status, failure.error ?? `The answer was HTTP ${response.status}.`);
}

/**
 * Keeps a number as written where JavaScript would round it: an approver must see what will run.
 * @param {string} _key
 * @param {unknown} value
 * @param {{ source?: string }} [context]
 * @returns {unknown}
 */
function exactly(_key, value, context) {
  if (typeof value !== "number") return value;
  const source = context?.source;
  if (source === undefined) throw new Error("This browser is too old to show numbers exactly.");
  const { rawJSON } = /** @type {JSON & { rawJSON(text: string): unknown }} */ (JSON);
  return source.replace(/\.0$/, "") === String(value) ? value : rawJSON(source);
}
