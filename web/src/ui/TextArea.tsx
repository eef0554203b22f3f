import { type ComponentProps, useImperativeHandle, useLayoutEffect, useRef } from "react";

/** Grows with its text, up to the `max-height` that its style gives it. */
export function TextArea({ ref, ...props }: ComponentProps<"textarea">) {
  const own = useRef<HTMLTextAreaElement>(null);
  useImperativeHandle(ref, () => own.current as HTMLTextAreaElement);
  useLayoutEffect(() => {
    const element = own.current;
    if (!element || CSS.supports("field-sizing", "content")) return;
    element.style.height = "auto";
    if (element.value) element.style.height = `${element.scrollHeight + 2}px`;
  });
  return <textarea rows={1} {...props} ref={own} />;
}
