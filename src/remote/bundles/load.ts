// HTTP, WebSockets and the operations' schemas take longer to load than a local box takes to start.

export function loadClient(): Promise<typeof import("./client.ts")> {
  return import("./client.ts");
}
