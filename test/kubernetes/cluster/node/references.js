// What a Pod's variables and volumes can refer to: Secrets, ConfigMaps, and the Pod's own fields.

/** `kind` is "secret" or "configmap". Resolves to its Buffers by their keys, or to undefined if it is not there. */
export async function contentsOf(api, pod, kind, name) {
  const object = await api.find(`/api/v1/namespaces/${pod.metadata.namespace}/${kind}s/${name}`);
  if (!object) return undefined;
  const decode = (data = {}, encoding) => Object.entries(data).map(([key, text]) => [key, Buffer.from(text, encoding)]);
  const entries = [
    ...decode(object.data, kind === "secret" ? "base64" : "utf8"),
    ...decode(object.binaryData, "base64"),
  ];
  return Object.fromEntries(entries);
}

/** A path is such as "status.podIP" or "metadata.labels['name']". */
export function fieldOf(pod, { fieldPath }) {
  const [path, key] = fieldPath.split(/\['|'\]/);
  return [...path.split("."), ...(key ? [key] : [])].reduce((value, name) => value?.[name], pod) ?? "";
}
