// The admin API, the shapes of its answers, and the credential that goes with each request.

import { forget, headersOf, keep, kept } from "./credential.js";
import { messageOf } from "./format.js";

/**
 * @typedef {import("./credential.js").Credential} Credential
 * @typedef {{ subject: string, name?: string, email?: string }} Person
 * @typedef {Person & { issuer: string, tenant?: string, client?: string,
 *   groups?: string[], scopes?: string[] }} Caller
 * @typedef {{ caller: Caller, admin: boolean, approver: boolean }} Session
 * @typedef {{ served: number, failed: number, refused: number, asked?: number }} Requests
 * @typedef {{ callCount: number, errorCount: number, refusedCount: number,
 *   avgLatencyMs: number }} Counts
 * @typedef {Counts & { id: string, upstream: string, name: string, status: "active" | "disabled",
 *   listedAs?: string, description: string, allowed: boolean, withheld: boolean,
 *   disabledBy?: string, disabledAt?: string, disabledReason?: string, withheldBecause?: string,
 *   mended?: string[] }} Tool
 * @typedef {{ tools: Tool[], partial?: boolean }} Tools
 * @typedef {{ id: string, name: string, version: string, policyDigest: string,
 *   reloadFailed: boolean }} Replica
 * @typedef {Counts & { requests: Requests, topTools: (Counts & { id: string })[],
 *   minutes: (Requests & { start: string })[], disabledTools: number, approvalsWaiting: number,
 *   latestDenials: AuditRecord[], replicas: Replica[], auditWritable: boolean,
 *   countedSince?: string, partial?: boolean }} Stats
 * @typedef {{ destination: string, reason: string, allow: string, count: number,
 *   at: string }} RefusedConnection
 * @typedef {{ name: string, status: "up" | "down" | "unknown", error: string | null,
 *   transport: string, protocolVersion: string | null, prefix: string, toolCount: number,
 *   withheldCount: number, lastExit: { at: string, cause: string } | null,
 *   sandbox: "default" | "confined" | "off" | null, needsAccount: boolean,
 *   refusedConnections?: RefusedConnection[] | null }} Upstream
 * @typedef {{ timestamp: string, hash: string, requestId?: string, event?: string,
 *   method?: string, caller?: Caller, ip?: string, upstream?: string, toolName?: string,
 *   resource?: string, prompt?: string, ask?: string, arguments?: unknown, decision?: string,
 *   rule?: string, category?: string, failed?: boolean, ahead?: boolean, durationMs?: number,
 *   detail?: string, traceId?: string, replica?: string }} AuditRecord
 * @typedef {{ entries: AuditRecord[], truncated?: boolean, partial?: boolean }} Trail
 */

const REFUSED = { key: "Your key or token is no longer valid.", proof: "Your session has ended." };

/** Longer than any search of the log. An action is never given up, since it may still be done. */
const READING_MS = 180_000;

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
 * The credential is kept only once it has worked, so a crafted link can't replace a good one.
 * @param {Credential} credential
 * @returns {Promise<Session>}
 */
export async function signIn(credential) {
  const session = await send(credential, "POST", "sign-in");
  keep(credential);
  return session;
}

export async function signOut() {
  let trouble;
  // A tab may have a key, beside the browser's session.
  for (let credential = kept(); credential; credential = kept()) {
    forget(credential);
    if (credential.kind === "key") continue;
    try {
      await send(credential, "POST", "sign-out");
    } catch (error) {
      if (error instanceof ApiError && error.status === 401) continue;
      trouble = "You are signed out in this browser, but the gateway could not end the session.";
    }
  }
  announceEnd(trouble);
}

/**
 * Shows the sign-in page, with why the gateway didn't take the credential.
 * @param {Credential} credential
 * @param {unknown} error
 */
export function giveUp(credential, error) {
  const isRefused = error instanceof ApiError && error.status === 401;
  // A session outlasts an outage.
  const isOver = isRefused || credential.kind === "key";
  if (isOver && credential.value === kept()?.value) forget(credential);
  announceEnd(isRefused ? REFUSED[credential.kind] : messageOf(error));
}

/** @param {string} [reason] Shown on the sign-in page. */
function announceEnd(reason) {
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
  const credential = kept();
  if (!credential) throw new ApiError(401, "You are signed out.");
  try {
    return await send(credential, method, path, body);
  } catch (error) {
    if (error instanceof ApiError && error.status === 401 && credential.value === kept()?.value) {
      giveUp(credential, error);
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
 * @param {Credential} credential
 * @param {string} method
 * @param {string} path
 * @param {string} [body]
 * @returns {Promise<T>}
 */
async function send(credential, method, path, body) {
  const headers = { ...headersOf(credential), "content-type": "application/json" };
  const signal = method === "GET" ? AbortSignal.timeout(READING_MS) : undefined;
  const response = await fetch(`api/mcp/${path}`, { method, headers, body, signal }).catch(() => {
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
