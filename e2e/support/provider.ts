import { once } from "node:events";

import Provider from "oidc-provider";

import { freePort } from "./site.js";

export const CLIENT_SECRET = "the-client-s-own-secret";

/** A real OpenID Connect provider, at which any password signs anyone in. */
export class IdentityProvider {
  /** By account. Each account's user name is what stands before any "+" in it. One with no entry has no claim. */
  readonly groups = new Map<string, string[] | undefined>();
  /** The accounts that can no longer be used. */
  readonly disabled = new Set<string>();
  issuer = "";
  private port = 0;
  private close?: () => void;

  async reserve(): Promise<void> {
    this.port = await freePort();
    // Another site than the server's, as a real one is.
    this.issuer = `http://localhost:${this.port}`;
  }

  /** `scope` lists the scopes that the client may ask for. */
  async start(siteUrl: string, scope = "openid profile groups offline_access"): Promise<void> {
    const provider = new Provider(this.issuer, {
      clients: [
        {
          client_id: "thenward",
          client_secret: CLIENT_SECRET,
          redirect_uris: [`${siteUrl}/oidc/callback`],
          grant_types: ["authorization_code", "refresh_token"],
          scope,
        },
      ],
      scopes: ["openid", "offline_access", "profile", "groups"],
      rotateRefreshToken: true,
      claims: { profile: ["preferred_username"], groups: ["groups"] },
      pkce: { required: () => true },
      findAccount: (_, sub) => {
        const claims = () => ({ sub, preferred_username: sub.split("+")[0], groups: this.groups.get(sub) });
        return this.disabled.has(sub) ? undefined : { accountId: sub, claims };
      },
    });
    provider.use(async (context, next) => {
      await next();
      // Its pages would fetch a font from elsewhere.
      if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
    });
    const server = provider.listen(this.port, "127.0.0.1");
    await once(server, "listening");
    this.close = () => {
      server.close().closeAllConnections();
    };
  }

  stop(): void {
    this.close?.();
  }
}
