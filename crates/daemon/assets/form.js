
// The form for a new job, made from the schemas of its fields. A field that is left empty is not sent.

const MAIN_FIELDS = ["data", "name", "model", "sampler", "recycle", "steps"];

function fieldControl(name, schema) {
  const choices = schema.type === "boolean" ? ["true", "false"] : schema.enum;
  if (choices) return element("select", { name }, new Option("", ""), ...choices.map((choice) => new Option(choice)));
  const isNumber = schema.type === "integer" || schema.type === "number";
  return element("input", isNumber ? { name, type: "number", step: schema.type === "number" ? "any" : 1 } : { name });
}

function fieldValue(text, { type }) {
  if (type === "boolean") return text === "true";
  if (type === "integer" || type === "number") return Number(text);
  return type === "array" ? text.split(",") : text;
}

/** `submit` gets the job's fields, and may throw. */
function jobForm(schemas, submit) {
  const field = (name) =>
    element("label", { title: schemas.get(name).description }, name, fieldControl(name, schemas.get(name)));
  byId("main-fields").append(...MAIN_FIELDS.map(field));
  const others = [...schemas.keys()].filter((name) => !MAIN_FIELDS.includes(name));
  for (const [group, names] of Map.groupBy(others, (name) => schemas.get(name)["x-group"])) {
    byId("more-fields").append(element("h3", {}, group), element("div", { className: "fields" }, ...names.map(field)));
  }
  const form = byId("form");
  form.elements.data.placeholder = "demo, or a path";
  form.onsubmit = (event) => {
    event.preventDefault();
    const filled = [...new FormData(form)].filter(([, text]) => text !== "");
    const fields = filled.map(([name, text]) => [name, fieldValue(text, schemas.get(name))]);
    showFailureIn("refusal", () => submit(Object.fromEntries(fields)));
  };
}

async function showFailureIn(id, action) {
  try {
    await action();
    byId(id).textContent = "";
  } catch (error) {
    byId(id).textContent = error.message;
  }
}
