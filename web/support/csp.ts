// Fits two libraries to a CSP that allows no eval and no inline style. It must load before either of them.
import { z } from "zod";

z.config({ jitless: true });

const nonce = document.querySelector<HTMLMetaElement>('meta[name="style-nonce"]')?.content ?? "";
const createElement = document.createElement.bind(document);

// xterm.js makes <style> elements, and has no option for their nonce.
document.createElement = (name: string, options?: ElementCreationOptions) => {
  const element = createElement(name, options);
  if (name === "style") element.nonce = nonce;
  return element;
};

// It gives cells their true colours by the `style` attribute. That is refused, where the same through the CSSOM is not.
HTMLSpanElement.prototype.setAttribute = function (name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};
