// Finding the characters that a reader can't see.

// Whatever has no glyph or reorders its neighbours, but for line breaks and tabs.
const INVISIBLE = /(?:(?![\t\n]|\r\n)[\p{C}\p{Zl}\p{Zp}\p{DI}\u2800])+/v;

const CURSIVE = String.raw`[[\p{scx=Arabic}\p{scx=Syriac}\p{scx=Nko}]&&[\p{L}\p{M}]]`;
const INDIC = String.raw`[[\u0900-\u0dff]&&\p{L}]`;
const VIRAMA = String.raw`[\u094d\u09cd\u0a4d\u0acd\u0b4d\u0bcd\u0c4d\u0ccd\u0d4d\u0dca\u103a\u17d2]`;

// Where a joiner, a variation selector or a tag does a visible job. `src/text.rs` has the same list.
const SPELLING = [
  // Only the sequences that Unicode lists, since any other could carry data.
  String.raw`(?=\p{Emoji})\p{RGI_Emoji}`,
  String.raw`(?<=[\p{Emoji}&&\p{Extended_Pictographic}])[\ufe0e\ufe0f]`,
  String.raw`(?<=${CURSIVE})(?:\u200c(?=${CURSIVE})|\u200d(?!\p{L}))`,
  String.raw`(?<=${VIRAMA})[\u200c\u200d]|(?<=${INDIC})[\u200c\u200d](?=${VIRAMA})`,
  String.raw`(?<=[\p{sc=Mongolian}&&\p{L}])[\u180b-\u180f]`,
];

const SPELLING_OR_HIDDEN = new RegExp(`${SPELLING.join("|")}|(${INVISIBLE.source})`, "gv");

/**
 * The parts at even indexes can be read as they are, and those between them are hidden.
 * @param {string} text
 * @returns {string[]}
 */
export function splitHidden(text) {
  if (!INVISIBLE.test(text)) return [text];
  const parts = [];
  let end = 0;
  for (const { 1: hidden, index } of text.matchAll(SPELLING_OR_HIDDEN)) {
    if (hidden === undefined) continue;
    parts.push(text.slice(end, index), hidden);
    end = index + hidden.length;
  }
  return [...parts, text.slice(end)];
}
