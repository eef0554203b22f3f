/** A line from the daemon, which puts names and commands in backticks. */
export function Message({ text, className = "" }: { text: string; className?: string }) {
  const parts = text.split(/`([^`]+)`/);
  return (
    <span className={`message ${className}`}>
      {parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
    </span>
  );
}
