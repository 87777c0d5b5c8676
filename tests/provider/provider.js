// node provider.js REDIRECT_URI
// A provider on loopback, which prints its address. Its people are invented: it signs in any address that is
// typed, and has verified those at example.org.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(issuer, {
  clients: [{ client_id: "psitrial", client_secret: "an invented secret", redirect_uris: [process.argv[2]] }],
  jwks: { keys: [key] },
  cookies: { keys: ["an invented key"] },
  claims: { openid: ["sub"], email: ["email", "email_verified"] },
  pkce: { required: () => true },
  // The built-in pages fetch a font from another host.
  features: { devInteractions: { enabled: false } },
  renderError: (context, error) => { context.body = error; },
  ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, email: id, email_verified: id.endsWith("@example.org") }),
  }),
});

async function interact(request, response) {
  if (request.method != "POST") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><label>Who <input name="who"></label><button>Go on</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("who");
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: "psitrial" });
  grant.addOIDCScope("openid email");
  return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const rest = provider.callback();
server.on("request", (request, response) => (request.url.startsWith("/interaction/") ? interact : rest)(request, response));
console.log(`Listening at ${issuer}`);
