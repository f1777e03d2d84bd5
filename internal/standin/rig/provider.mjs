// An authorisation server for tests, on npm's oidc-provider. Any name signs in, with any password.
// Its arguments are a port, and the seconds for which an access token lasts. It prints each token that it gives.
import {createRequire} from 'node:module';
import {generateKeyPairSync} from 'node:crypto';

const {default: Provider} = await import(createRequire(process.env.NODE_PATH + '/').resolve('oidc-provider'));
const [port, life] = process.argv.slice(1).map(Number);
const key = generateKeyPairSync('rsa', {modulusLength: 2048}).privateKey.export({format: 'jwk'});

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: {keys: [key]},
  scopes: ['openid', 'offline_access', 'tools'],
  clients: [{client_id: 'by-hand', client_secret: 'made-up-client-secret', redirect_uris: [process.env.REDIRECT], grant_types: ['authorization_code', 'refresh_token']}],
  rotateRefreshToken: true,
  clockTolerance: 0,
  extraTokenClaims: (_, token) => ({email: token.accountId + '@example.com', email_verified: token.accountId !== 'ben'}),
  features: {
    registration: {enabled: true},
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, resource) => ({scope: 'tools', audience: resource, accessTokenTTL: life, accessTokenFormat: 'jwt'}),
    },
  },
});
provider.on('grant.success', ({oidc, body}) => console.log('gave', oidc.params.grant_type, body.access_token, body.refresh_token));
provider.on('grant.error', (_, error) => console.log('refused', error.error_detail));
provider.listen(port, '127.0.0.1', () => console.log('listening'));
