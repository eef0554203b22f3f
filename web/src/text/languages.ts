import dockerfile from "highlight.js/lib/languages/dockerfile";
import { common, createLowlight } from "lowlight";

export const lowlight = createLowlight({ ...common, dockerfile });
