// <filter-list>: conditions on the metadata, such as price <= 5. It fires "filter" on every change.

import { createButton, createElement, showError } from "./dom.js";
import { bindGalleryApi, getGallery } from "./galleries.js";

const OPERATORS = { "=": "is", "!=": "is not", "<=": "at most", ">=": "at least" };

class FilterList extends HTMLElement {
  #chips = createElement("div.row");
  #keys = createElement("datalist");
  #summary = createElement("summary", {}, "Add a filter");

  get conditions() {
    return JSON.parse(sessionStorage.getItem(this.#storageKey) ?? "[]");
  }

  get #storageKey() {
    return `${this.id}/${getGallery().name}`;
  }

  connectedCallback() {
    this.#keys.id = `${this.id}-keys`;
    const keyInput = createElement("input", { ariaLabel: "Detail", placeholder: "price", required: true });
    keyInput.setAttribute("list", this.#keys.id);
    const options = Object.entries(OPERATORS).map(([symbol, text]) => new Option(text, symbol));
    const operatorInput = createElement("select", { ariaLabel: "Condition" }, options);
    const valueInput = createElement("input", { ariaLabel: "Value", placeholder: "5", required: true });
    const inputs = [keyInput, operatorInput, valueInput];
    const form = createElement("form.filter", {}, inputs, createElement("button", {}, "Apply"), this.#keys);
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#setConditions([...new Set([...this.conditions, inputs.map((input) => input.value.trim()).join("")])]);
      form.reset();
    };
    const details = createElement(
      "details",
      { ontoggle: () => details.open && this.#loadKeys().catch(showError) },
      this.#summary,
      form,
    );
    this.replaceChildren(details, this.#chips);
  }

  render() {
    const createChip = (condition) => {
      const removeCondition = () => {
        this.#setConditions(this.conditions.filter((other) => other !== condition));
        this.#summary.focus();
      };
      return createButton(`${condition} ×`, removeCondition, { ariaLabel: `Remove the filter ${condition}` });
    };
    this.#chips.replaceChildren(...this.conditions.map(createChip));
  }

  #setConditions(conditions) {
    sessionStorage.setItem(this.#storageKey, JSON.stringify(conditions));
    this.render();
    this.dispatchEvent(new Event("filter"));
  }

  async #loadKeys() {
    const products = await bindGalleryApi()("/products");
    const keys = new Set(["label", ...products.flatMap(({ metadata }) => Object.keys(metadata))]);
    this.#keys.replaceChildren(...keys.values().map((key) => new Option(key)));
  }
}

customElements.define("filter-list", FilterList);
