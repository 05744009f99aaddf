/** Makes `work` run one at a time. A call resolves with a run that began after it, which other calls may share. */
export function coalesce(work) {
  let [last, next] = [Promise.resolve(), null];
  const begin = () => {
    next = null;
    return work();
  };
  return () => {
    if (!next) last = next = last.then(begin, begin);
    return next;
  };
}
