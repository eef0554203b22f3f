import { CircleAlert } from "lucide-react";
import { Component, type ReactNode } from "react";
import { Button } from "../ui/Button";
import { Empty } from "../ui/bits";

/** Keeps a fault in one page from blanking the rest. */
export class Boundary extends Component<{ children: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};
  static getDerivedStateFromError = (error: unknown) => ({ error });

  override render() {
    if (!this.state.error) return this.props.children;
    return (
      <Empty icon={CircleAlert} title="This page could not be shown">
        <p>Hostler may have been upgraded since it was loaded. Your drafts are kept.</p>
        <code>{String(this.state.error)}</code>
        <Button onClick={() => location.reload()}>Reload</Button>
      </Empty>
    );
  }
}
