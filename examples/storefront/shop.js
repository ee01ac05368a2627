// The shop's pages. They call reelrank themselves, with a key that anyone may see.
import { Client, Shopper } from "/client/index.js";

const ask = async (path, query) => (await fetch(`/api/${path}?${new URLSearchParams(query)}`)).json();

const shopper = new Shopper(new Client({ ...(await ask("settings")), timeoutMs: 10_000 }));
const main = document.querySelector("main");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showShelf(heading, { items, request_id }) {
  const cards = items.map(({ item_id, title, fields }, index) => {
    // The link carries the list's id, so that the view and the order are credited to it.
    const href = `/?${new URLSearchParams({ item: item_id, list: request_id })}`;
    const genres = element("small", {}, (fields.genres ?? []).join(", "));
    const card = element("a", { className: "card", href }, element("strong", {}, title), genres);
    shopper.watch(card, { item_id, position: index + 1, request_id });
    return card;
  });
  const shelf = cards.length ? element("div", { className: "shelf" }, ...cards) : "Nothing found.";
  main.append(element("section", {}, element("h2", {}, heading), shelf));
}

async function showHome() {
  const asked = ["for-you", "because", "trending", "genres"];
  const { shelves } = await shopper.page(asked.map((name) => ({ scenario: `storefront-${name}` })));
  for (const shelf of shelves.filter(({ items }) => items.length)) {
    const headings = ["For you", `Because you liked ${shelf.title}`, "Trending", shelf.value];
    showShelf(headings[shelf.shelf], shelf);
  }
}

async function showSearch(query) {
  document.querySelector("[name=q]").value = query;
  showShelf(`Results for ${query}`, await shopper.rank({ scenario: "storefront-search", query }));
}

async function showProduct(item_id, request_id) {
  const product = await ask("product", { id: item_id });
  if (!product) return main.append(element("h1", {}, "We do not sell this film."));
  shopper.track({ type: "view", item_id, request_id });
  const onclick = ({ target }) => {
    shopper.track({ type: "cart", item_id, request_id });
    Object.assign(target, { textContent: "In your cart", disabled: true });
  };
  main.append(
    element("h1", {}, product.title),
    element("p", {}, (product.genres ?? []).join(", ")),
    element("button", { onclick }, "Add to cart"),
  );
  showShelf("More like this", await shopper.rank({ scenario: "storefront-alike", similar_to: [item_id] }));
}

async function showAccount() {
  const user = sessionStorage.getItem("user");
  const [form, button] = ["sign-in", "sign-out"].map((id) => document.getElementById(id));
  form.onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("user", form.elements.user.value);
    location.assign("/");
  };
  button.onclick = async () => {
    sessionStorage.removeItem("user");
    await shopper.signOut();
    location.assign("/");
  };
  button.textContent = `Sign out ${user}`;
  if (user) await shopper.signIn((await ask("token", { user })).token).catch(console.warn);
  (user ? button : form).hidden = false;
}

await showAccount();
const address = new URLSearchParams(location.search);
try {
  if (address.get("item")) await showProduct(address.get("item"), address.get("list") ?? undefined);
  else if (address.get("q")) await showSearch(address.get("q"));
  else await showHome();
} catch (error) {
  // A shop goes on selling without its recommendations.
  main.append(element("p", { role: "alert" }, `No recommendations just now: ${error.message}`));
}
