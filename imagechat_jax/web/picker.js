// Reads the chosen file into the component's value, as base64. Gradio's own upload would put it
// in a folder that all visitors share.
const input = element.querySelector("input");

input.addEventListener("change", () => {
  const [file] = input.files;
  input.value = ""; // Choosing the same file again must count as a change.
  if (!file) return;
  if (file.size > props.max_bytes) return trigger("too_large");
  const reader = new FileReader();
  reader.onloadend = () => {
    props.value = reader.result?.split("base64,")[1] ?? "";
    trigger("upload");
  };
  reader.readAsDataURL(file);
});
