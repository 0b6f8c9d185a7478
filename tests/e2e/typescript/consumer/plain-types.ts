/** What plain `openapi-typescript`, with no option, makes of the document. It is only compiled. */

import type { Same } from "./client-types.js";
import type { components, operations } from "./plain.js";

type Schemas = components["schemas"];
type Body<Id extends keyof operations> = NonNullable<operations[Id]["requestBody"]>["content"];

/** The paths under `Value` to the objects that can hold nothing. */
type Hollow<Value, Path extends string> = Value extends readonly (infer Item)[]
  ? Hollow<Item, Path>
  : Value extends object
    ? Same<Value, Record<string, never>> extends true
      ? Path
      : { [Name in keyof Value & string]-?: Hollow<Value[Name], `${Path}.${Name}`> }[keyof Value & string]
    : never;

declare const hollow: Hollow<Schemas, "schemas">;
hollow satisfies never;

const url = "https://shop.example";
const free = { id: 1, nested: { list: [1, "two", null] } };

({ url, payload: free }) satisfies Schemas["WebhookRequest"];
({ url, payload: [free] }) satisfies Schemas["WebhookRequest"];
({ type: "order.paid", data: free }) satisfies Schemas["EventRequest"];
({ to: [{ id: "a", data: free }], actor: free, data: free }) satisfies Schemas["TriggerRequest"];
({ notifications: [{ type: "push", data: free, variables: free }] }) satisfies Schemas["BatchRequest"];
({ example: free }) satisfies Schemas["EventTypeRequest"];
({ type: "FCM", serviceAccount: free }) satisfies Schemas["AddProvider"];
({
  list: "a",
  template: "b",
  topic: null,
  metadata: { a: "b" },
}) satisfies Body<"uploadRecipients">["application/json"];
({ file: "", list: "a", createList: true }) satisfies Body<"importSubscribers">["multipart/form-data"];

// A field with a default can be left out.
({ name: "Spare" }) satisfies Schemas["NewKeyRequest"];
({}) satisfies Schemas["TopicRequest"] & Schemas["TokenRequest"] & Schemas["PortalRequest"];
({ email: "ada@example.com" }) satisfies Schemas["SuppressionRequest"];
({ type: "MAILGUN", apiKey: "key", domain: "shop.example" }) satisfies Schemas["AddProvider"];
({ type: "TELNYX", apiKey: "new" }) satisfies Schemas["ChangeProvider"];

// @ts-expect-error: A payload is an object or an array.
({ url, payload: 1 }) satisfies Schemas["WebhookRequest"];
