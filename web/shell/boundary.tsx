import { Component, type ReactNode } from "react";
import { asFailure } from "../api/client.ts";
import { ErrorState } from "../ui/kit.ts";

/** Keeps a fault in one part of the page from taking the rest down. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error | undefined }> {
  override state: { error?: Error | undefined } = {};

  static getDerivedStateFromError(error: unknown) {
    return { error: asFailure(error) };
  }

  override render(): ReactNode {
    const { error } = this.state;
    if (!error) return this.props.children;
    return (
      <ErrorState title="This could not be shown" error={error} retry={() => this.setState({ error: undefined })} />
    );
  }
}
