const form = document.querySelector("#gallery form");
const cards = [...document.querySelectorAll("#gallery article")];

function filter() {
  const wanted = [...form.querySelectorAll("select")].map((one) => one.value).filter(Boolean);
  const text = form.querySelector("input").value.trim().toLowerCase();
  for (const card of cards) {
    const own = card.dataset.choices.split(" ");
    card.hidden = !(
      wanted.every((choice) => own.includes(choice)) && card.textContent.toLowerCase().includes(text)
    );
  }
  form.querySelector("output").value = `${cards.filter((card) => !card.hidden).length} shown`;
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
filter();
