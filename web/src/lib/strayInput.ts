const CONTROLS = "button, a, label, select, [role=option]";

/** What a click is aimed at. React can reuse one element for another button, so the name counts. */
function aimOf({ target }: MouseEvent) {
  const control = target instanceof Element ? target.closest(CONTROLS) : null;
  return { element: control ?? target, name: control?.ariaLabel ?? control?.textContent };
}

function swallow(event: Event): void {
  event.preventDefault();
  event.stopImmediatePropagation();
}

/**
 * The first click of a double click can change the page, and so can the first stroke of a held key.
 * The rest would then act on something that the person has not seen, so it is dropped.
 */
export function dropStrayInput(): void {
  let first: ReturnType<typeof aimOf> | undefined;
  const onMouse = (event: MouseEvent) => {
    const aim = aimOf(event);
    if (event.detail < 2) {
      if (event.type === "mousedown") first = aim;
    } else if (aim.element !== first?.element || aim.name !== first.name) swallow(event);
  };
  const onKey = (event: KeyboardEvent) => {
    const isText = event.target instanceof HTMLTextAreaElement;
    if (event.repeat && event.key === "Enter" && !isText) swallow(event);
  };
  addEventListener("mousedown", onMouse, { capture: true });
  addEventListener("click", onMouse, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}
