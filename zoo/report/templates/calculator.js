const card = document.getElementById("card");
function addUp() {
  let points = 0;
  for (const band of card.querySelectorAll("input:checked")) points += Number(band.value);
  document.getElementById("points").value = points;
  for (const cell of document.querySelectorAll("[data-points]")) {
    const isOwn = Number(cell.dataset.points) === points;
    cell.classList.toggle("own", isOwn);
    if (isOwn) document.getElementById("risk").value = cell.lastChild.textContent;
  }
}
card.addEventListener("change", addUp);
addUp();
