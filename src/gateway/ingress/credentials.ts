// Where our credentials ride in a request: to find them, and to keep them from the box.

export const TICKET_PARAMETER = "holdfast_ticket";
// A browser sends a nameless cookie, set as "=holdfast=1", as "holdfast=1".
const OUR_COOKIE = /^[\s=]*(__host-|__secure-)?holdfast/i;

export function cookieName(isSecure: boolean): string {
  return isSecure ? "__Host-holdfast_preview" : "holdfast_preview";
}

/** For one cookie of a Cookie header, or a whole Set-Cookie. */
export function isOurCookie(cookie: string): boolean {
  return OUR_COOKIE.test(cookie);
}

export function cookiesIn(header: string): string[] {
  return header.split(";").flatMap((cookie) => cookie.trim() || []);
}

/** Undefined if that Authorization is the app's own. */
export function ourToken(authorization: string): string | undefined {
  return /(?:^|,)\s*bearer\s+(hf_[^\s,]*)/i.exec(authorization)?.[1];
}

/** The rest of the URL keeps its spelling, which an app may have signed. */
export function takeTicket(url: string): { ticket: string | undefined; rest: string } {
  const start = url.indexOf("?") + 1;
  const parameters = start > 0 ? url.slice(start).split("&") : [];
  const isTicket = (parameter: string) => parameter.startsWith(`${TICKET_PARAMETER}=`);
  const ticket = parameters.find(isTicket)?.slice(TICKET_PARAMETER.length + 1);
  if (ticket === undefined) return { ticket, rest: url };
  const query = parameters.filter((parameter) => !isTicket(parameter)).join("&");
  return { ticket, rest: url.slice(0, query ? start : start - 1) + query };
}
