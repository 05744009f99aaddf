// All that a view or a dialog is built from. base.css has a few classes for layout too.
import "./tokens.css";
import "./base.css";
import "./controls.css";
import "./overlays.css";
import "./content.css";

export { Badge, StatusDot, type Tone, toneOf } from "./badge.tsx";
export { Button, IconButton } from "./button.tsx";
export { Copyable, copyText } from "./copy.tsx";
export { choose, confirm, Dialog, Dialogs, FormDialog, Modal, showDialog } from "./dialog.tsx";
export { Checkbox, Field, Input, Select, Textarea, textIn } from "./fields.tsx";
export { Icon, type IconName } from "./icons.tsx";
export { isItem, Menu, type MenuItem, type MenuItems, Menus, openMenu } from "./menu.tsx";
export { Empty, ErrorNote, ErrorState, Loaded, Loading, Message, Note } from "./states.tsx";
export { dismissToast, Toasts, toast, toastError } from "./toast.tsx";
