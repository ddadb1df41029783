"use strict";

// Figures as text. A missing one is a dash.

function sizeText(bytes) {
  for (const [power, unit] of [[40, "TiB"], [30, "GiB"], [20, "MiB"], [10, "KiB"]]) {
    if (bytes >= 2 ** power) return `${(bytes / 2 ** power).toFixed(1)} ${unit}`;
  }
  return `${bytes} B`;
}

function durationText(seconds) {
  if (seconds === null) return "–";
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"]]) {
    if (seconds >= size) return `${numberText(seconds / size)} ${unit}`;
  }
  return seconds ? `${Math.ceil(seconds * 1e6)} µs` : "0 s";
}

function ageText(seconds) {
  return seconds < 60 ? `${Math.floor(seconds)} s` : durationText(seconds);
}

function numberText(number) {
  return number.toLocaleString("en", {maximumFractionDigits: number < 1 ? 2 : number < 100 ? 1 : 0});
}

function percentText(share) {
  return `${Math.round(share * 100)}%`;
}
