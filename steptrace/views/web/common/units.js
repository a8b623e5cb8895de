// Quantities, written as the commands write them.

/**
 * As Python's "%.3g" does, it rounds an exact half to the even digit, so that a figure reads the same everywhere.
 * @param {number} value
 */
function threeDigits(value) {
  const [digits, exponent] = Math.abs(value).toExponential(20).replace(".", "").split("e");
  const roundsDown = /^\d\d[02468]50*$/.test(digits);
  return roundsDown
    ? Math.sign(value) * Number(`${digits.slice(0, 3)}e${Number(exponent) - 2}`)
    : Number(value.toPrecision(3));
}

/** @param {number} number */
export const whole = (number) => number.toLocaleString("en");

/** @param {string[]} units */
const scaled = (units) => (/** @type {number} */ amount) => {
  let value = amount;
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= 1000;
  return (Math.abs(value) < 999.5 ? threeDigits(value) : whole(Math.round(value))) + units[unit];
};

export const duration = scaled([" \u00b5s", " ms", " s"]);
export const bytes = scaled([" B", " kB", " MB", " GB", " TB"]);
export const quantity = scaled(["", "k", "M", "G", "T", "P"]);

/** @type {(isLowerBound: unknown, figure: string) => string} */
export const atLeast = (isLowerBound, figure) => (isLowerBound ? `\u2265${figure}` : figure);

/** @param {number} part */
export const share = (part, all = 1) => `${Math.round((100 * part) / (all || 1))}%`;

/**
 * @param {string} name
 * @param {number} room
 */
export const endOf = (name, room) =>
  name.length > room ? `\u2026${name.slice(name.length - Math.max(room - 1, 0))}` : name;
