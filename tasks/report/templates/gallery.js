for (const gallery of document.querySelectorAll(".gallery")) {
  const form = gallery.querySelector("form");
  const cards = [...gallery.querySelectorAll("figure")];
  const filter = () => {
    const wanted = [...new FormData(form)].filter(([, value]) => value);
    for (const card of cards) card.hidden = wanted.some(([key, value]) => card.dataset[key] !== value);
    const shown = cards.filter((card) => !card.hidden).length;
    form.querySelector("output").value = `${shown} of ${cards.length} examples`;
  };
  form.addEventListener("change", filter);
  filter();
}
