// Unpacks what page.py packed.

const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, int32: Int32Array, float32: Float32Array };

async function inflate(text) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function interleave(planes, Type) {
  const width = Type.BYTES_PER_ELEMENT, count = planes.length / width, bytes = new Uint8Array(planes.length);
  for (let plane = 0; plane < width; plane++) {
    for (let i = 0; i < count; i++) bytes[i * width + plane] = planes[plane * count + i];
  }
  return new Type(bytes.buffer);
}

async function unpack() {
  const parts = await Promise.all([...document.querySelectorAll(".part")].map((part) => inflate(part.textContent)));
  const revive = (holder) => {
    for (const [key, value] of Object.entries(holder)) {
      if (value?.$part) holder[key] = interleave(parts[value.$part], ARRAYS[value.type]);
      else if (value && typeof value === "object" && key !== "files" && key !== "functions") revive(value);
    }
    return holder;
  };
  return revive(JSON.parse(new TextDecoder().decode(parts[0])));
}

const data = await unpack();
const { frames, known } = data;
const OWN = 2;
const functions = data.functions.map(([name, file, line, origin]) => ({ name, file: data.files[file], line, origin }));

// The call tree, in depth-first order: a node's parent comes before it, and its descendants right after.
const nodeFrame = data.nodes.frame;
const nodeCount = nodeFrame.length;
const nodeParent = data.nodes.up.map((up, node) => node - up);
const nodeFunction = nodeFrame.map((frame) => frames.function[frame]);
const nodeLine = nodeFrame.map((frame) => frames.lineKey[frame]);

// What the flame graph and the table are made of: functions, or lines. A line's key is one of its frames.
const BY_FUNCTION = {
  keys: nodeFunction, count: functions.length, functionOf: (key) => key, lineOf: (key) => functions[key].line,
};
const BY_LINE = {
  keys: nodeLine, count: frames.line.length, functionOf: (key) => frames.function[key], lineOf: (key) => frames.line[key],
};
