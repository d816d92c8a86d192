// The server defines `chats` and `needsKey` above. Text enters the page only as textContent.
const [replies, input, key, send, reset, error] =
  ["replies", "input", "key", "send", "reset", "error"].map(id => document.getElementById(id));
const form = document.querySelector("form");
let conversation = [];

function add(parent, tag, className, text = "") {
  const element = Object.assign(document.createElement(tag), {className, textContent: text});
  element.dir = "auto";
  return parent.appendChild(element);
}

function show(role, text, tokens = []) {
  const article = add(replies, "article", role);
  add(article, "p", "text", text);
  if (tokens.length === 0) return;
  const row = add(article, "div", "tokens");
  for (const {token, logprob} of tokens) {
    const probability = Math.exp(logprob);
    const chip = add(row, "span", "token", token.trim() || "\u2423");
    chip.style.background = `hsl(${120 * probability} 70% 50% / 28%)`;
    add(chip, "small", "", `${Math.round(100 * probability)}%`);
  }
}

async function complete(messages) {
  if (needsKey && key.value.trim() === "") throw new Error("This server needs an API key.");
  const response = await fetch("v1/chat/completions", {
    method: "POST",
    headers: {"Content-Type": "application/json", "Authorization": `Bearer ${key.value.trim()}`},
    body: JSON.stringify({messages, logprobs: true}),
  }).catch(() => { throw new Error("The server does not answer. Is it still running?"); });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error.message ?? body.error);
  return body.choices[0];
}

form.addEventListener("submit", async event => {
  event.preventDefault();
  if (send.disabled || input.value.trim() === "") return;
  const said = {role: "user", content: input.value};
  send.disabled = true;
  error.textContent = "";
  try {
    const {message, logprobs} = await complete([...conversation, said]);
    if (chats) {
      conversation = [...conversation, said, message].slice(-100);
      show("user", said.content);
      if (input.value === said.content) input.value = "";
    } else {
      replies.replaceChildren();
    }
    show("assistant", message.content, logprobs.content);
    form.scrollIntoView({block: "nearest"});
  } catch (failure) {
    error.textContent = failure.message;
  }
  send.disabled = false;
});

input.addEventListener("keydown", event => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});

reset.addEventListener("click", () => {
  conversation = [];
  replies.replaceChildren();
  input.focus();
});

document.getElementById("key-row").hidden = !needsKey;
if (chats) {
  document.querySelector("h1").textContent = "Chat";
  send.textContent = "Send";
  reset.hidden = false;
  input.rows = 2;
} else {
  form.after(replies);
}
