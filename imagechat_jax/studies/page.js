// The rater's page. Whatever comes from the study is added as text, never as HTML.

const $ = (selector) => document.querySelector(selector);
let study, code, screen;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

async function call(route, body) {
  const headers = { "Content-Type": "application/json" };
  const request = body && { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`api/${route}`, request).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (response?.ok && reply) return reply;
  const message = reply?.message ?? "The study cannot be reached. Please try again in a moment.";
  throw Object.assign(new Error(message), { status: response?.status });
}

function drawField(field, name) {
  const radios = field.options.map((_, value) =>
    make("input", { type: "radio", name, value, required: true }),
  );
  const labels = radios.map((radio, n) =>
    make("label", {}, radio, make("span", { dir: "auto" }, field.options[n])),
  );
  const isBrief = field.options.every((option) => option.length <= 3);
  const box = field.lines && make("textarea", { name, rows: field.lines, dir: "auto" });
  if (box) {
    box.required = !radios.length;
    box.placeholder = radios.length ? "Or write your own" : "";
    box.ariaLabel = box.placeholder || field.prompt;
    // Writing takes the place of an option, and the other way round.
    box.oninput = () =>
      radios.forEach((radio) => Object.assign(radio, { checked: false, required: !box.value }));
    radios.forEach((radio) => (radio.onchange = () => (box.value = "")));
  }
  return make(
    "fieldset",
    {},
    make("legend", {}, field.prompt, field.hint && make("small", {}, field.hint)),
    labels.length && make("div", { className: isBrief ? "options brief" : "options" }, ...labels),
    box,
  );
}

function drawScreen() {
  $("#photo").removeAttribute("src"); // Or the last photo would stay until this one has loaded.
  $("#photo").src = `photos/${screen.photo}`;
  const earlier = { className: "earlier", alt: "The earlier photo" };
  const context = [
    screen.earlier_photo && make("img", { ...earlier, src: `photos/${screen.earlier_photo}` }),
    ...screen.history.map(([speaker, text]) =>
      make("p", { className: "said", dir: "auto" }, make("small", {}, speaker), text),
    ),
    screen.style && make("div", {}, "The next speaker's style: ", make("strong", {}, screen.style)),
  ];
  $("#context").replaceChildren(...context.filter(Boolean));
  const cards = screen.cards.map((card, c) =>
    make(
      "section",
      { className: "card" },
      card.text && make("p", { className: "text", dir: "auto" }, card.text),
      ...card.fields.map((field, f) => drawField(field, `${c}.${f}`)),
    ),
  );
  $("#cards").replaceChildren(...cards);
}

function show(state) {
  screen = state?.screen;
  $("#welcome").hidden = Boolean(state);
  $("#task").hidden = $("#count").hidden = !screen;
  $("#finished").hidden = !state || Boolean(screen);
  $("#instruction").hidden = !$("#finished").hidden;
  $("#rater").hidden = !state;
  $("#name").textContent = state?.name;
  if (screen) {
    $("#count span").textContent = `${state.done + 1} of at most ${study.most}`;
    Object.assign($("#count progress"), { max: study.most, value: state.done });
    drawScreen();
  }
  $("#title").focus();
  scrollTo(0, 0);
}

function givenAnswer() {
  return [...$("#cards").querySelectorAll("fieldset")].map((field) => {
    const picked = field.querySelector("input:checked");
    return picked ? Number(picked.value) : field.querySelector("textarea").value;
  });
}

async function resume() {
  const state = await call("screen", { code });
  history.replaceState(null, "", `#${code}`); // The link alone lets a rater change devices.
  localStorage.setItem(study.study, code);
  show(state);
}

// A failure leaves the form as it is, so nothing that was typed is lost.
async function attempt(work) {
  const buttons = document.querySelectorAll("button");
  buttons.forEach((button) => (button.disabled = true));
  $("#problem").textContent = "";
  await work().catch((error) => ($("#problem").textContent = error.message));
  buttons.forEach((button) => (button.disabled = false));
}

function onSubmit(form, work) {
  // The second click of a double click may land on the next screen.
  form.querySelector("button").onclick = (event) => event.detail < 2;
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(work);
  };
}

onSubmit($("#welcome"), async () => {
  // A browser under a program's control is no person, whatever is ticked.
  const person = $("#welcome").elements.who.value === "person" && !navigator.webdriver;
  ({ code } = await call("join", { person }));
  await resume();
});

onSubmit($("#task"), async () => {
  show(await call("answer", { code, screen: screen.id, answer: givenAnswer() }));
});

// Another rater's link differs only in its fragment, for which a browser does not load the page.
onhashchange = () => location.reload();

attempt(async () => {
  study = await call("study");
  document.title = $("#title").textContent = study.title;
  $("#instruction").textContent = study.instruction;
  // On a shared computer, ?new lets the next person start afresh. A reload then keeps their link.
  const isNew = new URLSearchParams(location.search).has("new");
  code = location.hash.slice(1) || (!isNew && localStorage.getItem(study.study));
  if (!code) return show(null);
  await resume().catch((error) => {
    if (error.status === 403) show(null);
    throw error;
  });
});
