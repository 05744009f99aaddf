import { useState } from "react";
import { IconButton } from "./button.tsx";
import { toast } from "./toast.tsx";

/** Resolves to whether it could. Over plain HTTP there is no `navigator.clipboard`, but there is the older way. */
export async function copyText(text: string): Promise<boolean> {
  const fill = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
    event.stopPropagation();
  };
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    addEventListener("copy", fill, true);
    const isCopied = document.execCommand("copy");
    removeEventListener("copy", fill, true);
    if (!isCopied) toast("The browser did not allow that. Select the text, and copy it.", { tone: "bad" });
    return isCopied;
  }
}

/** A key, a token or a command, with a button that copies it. */
export function Copyable({ text, label }: { text: string; label: string }) {
  const [copied, setCopied] = useState<string>();
  return (
    <div className="copyable">
      <code>{text}</code>
      <IconButton
        icon={copied === text ? "check" : "copy"}
        label={`Copy ${label}`}
        onClick={async () => (await copyText(text)) && setCopied(text)}
        onBlur={() => setCopied(undefined)}
      />
    </div>
  );
}
