// Reloads once the archive answers. Reloading blindly would end on the browser's error page if the server restarted.
"use strict";

const RETRY_MS = 2000;
const PATIENCE_MS = 20000;

async function ask() {
  const options = { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(location.href, options).catch(() => null);
  if (response && response.status < 500) location.reload();
  else setTimeout(ask, RETRY_MS);
}

setTimeout(ask, RETRY_MS);
