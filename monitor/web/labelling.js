addEventListener("keydown", (event) => {
  const isTyping = event.target.type === "text" && (event.target.value || event.key.length === 1);
  const isPressing = event.key === "Enter" && event.target.matches("a, button, input, summary");
  if (isTyping || isPressing || event.repeat || event.ctrlKey || event.altKey || event.metaKey) {
    return;
  }
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}" i]`);
  if (control) {
    event.preventDefault();
    control.click();
  }
});
