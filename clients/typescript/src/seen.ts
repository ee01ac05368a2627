const VISIBLE_SHARE = 0.5;
// Scrolling past takes less.
const VISIBLE_MS = 500;

/** Call `seen` once, when half of the element has been on the screen for half a second. Returns a way to stop. */
export function whenSeen(element: Element, seen: () => void): () => void {
  let isInView = false;
  let timer: ReturnType<typeof setTimeout> | undefined;

  function check(): void {
    clearTimeout(timer);
    if (isInView && document.visibilityState === "visible") {
      timer = setTimeout(() => {
        stop();
        if (element.isConnected) seen();
      }, VISIBLE_MS);
    }
  }

  function stop(): void {
    clearTimeout(timer);
    observer.disconnect();
    document.removeEventListener("visibilitychange", check);
  }

  const observer = new IntersectionObserver(
    (entries) => {
      isInView = (entries.at(-1)?.intersectionRatio ?? 0) >= VISIBLE_SHARE;
      // Only while in view, or the document would keep every element that was never scrolled to.
      document[isInView ? "addEventListener" : "removeEventListener"]("visibilitychange", check);
      check();
    },
    { threshold: VISIBLE_SHARE },
  );
  observer.observe(element);
  return stop;
}
