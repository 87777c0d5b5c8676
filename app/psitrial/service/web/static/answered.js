// This page answered a form. A browser keeps no copy of it, so Back would ask to send the form again.
// Rewriting its place in the history makes Back open its address instead. Until then, a reload gives the same answer.
for (const leaving of ["submit", "click"]) {
  addEventListener(leaving, event => {
    if (leaving == "submit" || event.target.closest("a[href]")) history.replaceState(null, "", location.href);
  });
}
