/** `action` completes "Cannot …". */
export function checkFreeDisk(_home: string, _action: string): void {}
