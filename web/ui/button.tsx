import type { ComponentProps } from "react";
import { classes } from "../support/text.ts";
import { Icon, type IconName } from "./icons.tsx";

interface ButtonProps extends ComponentProps<"button"> {
  tone?: "plain" | "primary" | "danger" | "quiet";
  icon?: IconName;
  small?: boolean;
  /** It shows that it is at work, and takes no click. Unlike one that is disabled, it keeps the focus. */
  busy?: boolean;
}

export function Button({ tone = "plain", icon, small, busy, className, children, onClick, ...rest }: ButtonProps) {
  return (
    <button
      type="button"
      className={classes("button", small && "small", className)}
      data-tone={tone}
      aria-busy={busy}
      onClick={busy ? (event) => event.preventDefault() : onClick}
      {...rest}
    >
      {busy ? <span className="spinner" /> : icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export interface IconButtonProps extends ComponentProps<"button"> {
  icon: IconName;
  label: string;
}

export function IconButton({ icon, label, className, ...rest }: IconButtonProps) {
  return (
    <button type="button" className={classes("icon-button", className)} aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
