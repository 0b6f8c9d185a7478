import { type BackgroundCalls, type Calls, ROUTES } from "./generated/calls.js";
import { Pages } from "./pages.js";
import { buildRequest, parameterCount, withIdempotencyKey } from "./requests.js";
import { Transport } from "./transport.js";
import type { CallOptions, ClientOptions, Route } from "./types.js";

/** Makes a client's methods from the generated routes, each with its generated signature. */
export class BaseClient {
  protected readonly transport: Transport;

  protected constructor(options: ClientOptions, secret: string) {
    this.transport = new Transport(options, secret);
  }

  /** Returns the method for an operation of the OpenAPI document. */
  protected method<Id extends keyof Calls>(id: Id): Calls[Id] {
    const route = ROUTES[id];
    return ((...given: unknown[]) => {
      const { parameters, input, options } = argumentsOf(route, given);
      const call = async (fields?: object) => {
        return (await this.transport.call<never>(buildRequest(route, parameters, fields), options)).data;
      };
      return route.paged ? new Pages(input ?? {}, call) : call(input);
    }) as Calls[Id];
  }

  /** Returns the method that leaves an operation's work to the background. Its idempotency key makes retries safe. */
  protected backgroundMethod<Id extends keyof BackgroundCalls>(id: Id): BackgroundCalls[Id] {
    return (async (...given: unknown[]) => {
      const { parameters, input, options } = argumentsOf(ROUTES[id], given);
      const request = { ...buildRequest(ROUTES[id], parameters, input), headers: { Prefer: "respond-async" } };
      return (await this.transport.call(await withIdempotencyKey(request), options)).data;
    }) as BackgroundCalls[Id];
  }
}

/** Splits a method's arguments: the path's parameters, then the fields if the route takes any, then the options. */
function argumentsOf(route: Route, given: unknown[]) {
  const parameters = given.slice(0, parameterCount(route));
  const rest = given.slice(parameters.length);
  const input = route.input && (rest.shift() as object | undefined);
  return { parameters, input, options: rest[0] as CallOptions | undefined };
}
