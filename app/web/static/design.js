// An arm's or an endpoint's name shows in other tables too, so they follow it as it is typed.
document.addEventListener("input", ({ target }) => {
  for (const copy of document.querySelectorAll(`[data-name="${CSS.escape(target.name)}"]`)) {
    copy.textContent = target.value;
  }
});
