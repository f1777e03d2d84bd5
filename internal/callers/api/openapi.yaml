openapi: 3.1.0
info:
  title: mastbot
  version: "1"
  description: One approval gives at most one permission to run. After a 503, send the same call again.
security: [{bearer: []}]
paths:
  /v1/requests:
    post:
      summary: Ask about a call that you will run yourself. Takes a caller's token.
      parameters:
        - {name: Mastbot-Origin, in: header, schema: {enum: [api, hook]}, description: "How the call comes. The default is api."}
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Question"}}}}
      responses:
        "200": {description: What becomes of the call., content: {application/json: {schema: {$ref: "#/components/schemas/Answer"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/plans:
    post:
      summary: Ask about up to 50 calls that you will run yourself, in order. Takes a caller's token.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}}
      responses:
        "200": {description: What becomes of the plan., content: {application/json: {schema: {$ref: "#/components/schemas/PlanAnswer"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/policy:
    get:
      summary: Give `mastbot hook` the part of the policy that it judges by. Its form may change. Takes a caller's token.
      responses:
        "200": {description: The copy., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/requests/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: Read a request. A caller sees only its own, and an approver any.
      parameters:
        - {name: wait, in: query, schema: {type: string}, description: "For a caller: how long to wait while it is pending, such as 30s, up to 5m."}
        - {name: reveal, in: query, schema: {type: boolean}, description: "For an approver: give the arguments unmasked. This is audited."}
      responses:
        "200": {$ref: "#/components/responses/Request"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Withdraw your request, and the other steps of its plan, apart from those that have been claimed.
      parameters:
        - {name: lapse, in: query, schema: {type: string}, description: "Why it must not run after all. It then ends lapsed."}
      responses:
        "200": {$ref: "#/components/responses/Request"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/requests/{id}/claim:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Take the one permission to run. The same nonce may ask again for 60 seconds, and any other gets 409.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Claim"}}}}
      responses:
        "200": {description: "Run these arguments, once.", content: {application/json: {schema: {$ref: "#/components/schemas/Permission"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/requests/{id}/result:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Report how your run ended. With no report by report_by, the request ends unknown.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}}
      responses:
        "200": {$ref: "#/components/responses/Request"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/requests/{id}/verdict:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Decide the request's card. Takes an approver's token.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Verdict"}}}}
      responses:
        "200": {$ref: "#/components/responses/Request"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tasks:
    post:
      summary: Give the hosted agent a task. Takes MASTBOT_API_TOKEN.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NewTask"}}}}
      responses:
        "202": {$ref: "#/components/responses/Opened"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tasks/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: See where a task stands. Takes MASTBOT_API_TOKEN.
      responses:
        "200": {description: The task., content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/alertmanager:
    post:
      summary: The webhook for Alertmanager and Grafana. Takes MASTBOT_API_TOKEN.
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [groupKey, status]}}}}
      responses:
        "202": {$ref: "#/components/responses/Opened"}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    Request:
      description: The request, with secrets masked.
      content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
    Opened:
      description: It is stored.
      content: {application/json: {schema: {type: object, additionalProperties: false, properties: {id: {type: string}}}}}
    Problem:
      description: >-
        400 for a bad body, 401 for a bad token, 403 for a token or person that may not do this, 404 for what is not yours or not there,
        409 for what the request's state does not allow, 413 for too large a body, 429 past a limit, and 503 if it is not confirmed.
      content: {application/json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    State: {enum: [pending, approved, running, succeeded, failed, unknown, unreported, rejected, expired, withdrawn, lapsed]}
    Problem:
      type: object
      additionalProperties: false
      required: [error]
      properties: {error: {type: string}, state: {$ref: "#/components/schemas/State"}}
    Question:
      type: object
      additionalProperties: false
      required: [key, tool]
      properties:
        key: {type: string, description: "The same key is the same request. With another call, it gets 409."}
        tool: {type: string, description: It must match caller_tools.}
        args: {type: object}
        reason: {type: string, description: Shown on the card.}
        cwd: {type: string, description: "The folder that it will run in, which is shown and approved with it."}
        schema: {type: object, description: "A JSON Schema for args, from which the Edit form is made."}
        place: {$ref: "#/components/schemas/Place"}
        files:
          type: array
          maxItems: 10
          description: Text that voters can open from the card, such as a Terraform plan. Together they may have 512 KiB.
          items: {type: object, additionalProperties: false, required: [name, text], properties: {name: {type: string}, text: {type: string}}}
    Place:
      type: object
      maxProperties: 10
      description: Where it will run, such as its branch. An empty value is not known.
      additionalProperties: {type: string}
    Plan:
      type: object
      additionalProperties: false
      required: [key, steps]
      properties:
        key: {type: string, description: "The same key is the same plan. With other steps, it gets 409."}
        reason: {type: string, description: Shown on the card.}
        steps:
          type: array
          minItems: 1
          maxItems: 50
          items: {type: object, additionalProperties: false, required: [tool], properties: {tool: {type: string}, args: {type: object}, schema: {type: object}}}
    PlanAnswer:
      type: object
      additionalProperties: false
      required: [state]
      properties:
        requests: {type: array, items: {type: string}, description: "Each step's ID, in order. Absent if the plan is refused."}
        state: {anyOf: [{$ref: "#/components/schemas/State"}, {enum: [denied, dry_run]}], description: That of the first step.}
        reason: {type: string}
    Answer:
      type: object
      additionalProperties: false
      required: [state]
      properties:
        id: {type: string, description: Absent if there is no request.}
        state: {anyOf: [{$ref: "#/components/schemas/State"}, {enum: [read_only, left_to_agent, denied, dry_run]}]}
        reason: {type: string}
    Claim:
      type: object
      additionalProperties: false
      required: [nonce]
      properties: {nonce: {type: string, description: "Random, and new for each attempt to run."}}
    Permission:
      type: object
      additionalProperties: false
      required: [id, state, args, report_by]
      properties:
        id: {type: string}
        state: {const: running}
        origin: {enum: [api, hook]}
        args: {type: object, description: "As approved, and unmasked. They may have been edited."}
        approved_by: {type: array, items: {type: string}}
        edited_by: {type: string}
        note: {type: string}
        report_by: {type: string, format: date-time}
    Result:
      type: object
      additionalProperties: false
      required: [nonce, state]
      properties:
        nonce: {type: string}
        state: {enum: [succeeded, failed, unknown, lapsed, unreported], description: Only a hook may say unreported.}
        result: {}
        exit_status: {type: integer}
    Verdict:
      type: object
      additionalProperties: false
      required: [verdict, digest]
      properties:
        verdict: {enum: [approve, reject, edit]}
        digest: {type: string, description: That of the request as you read it.}
        args: {type: object, description: For an edit. All of the arguments to run.}
        note: {type: string}
        scope: {const: once}
        approver: {type: string, description: Ignored. The token says who decides.}
    Person:
      type: object
      properties: {name: {type: string}, slack_id: {type: string}, slack_name: {type: string}}
    Request:
      type: object
      additionalProperties: false
      required: [id, state, revision, tool, args, digest, rule, created, deadline]
      properties:
        id: {type: string}
        state: {$ref: "#/components/schemas/State"}
        revision: {type: integer}
        origin: {enum: [agent, gateway, api, hook]}
        caller: {type: string}
        server: {type: string}
        tool: {type: string}
        cwd: {type: string}
        place: {$ref: "#/components/schemas/Place"}
        files: {type: array, items: {type: string}, description: Their names.}
        effect: {type: object, description: "For a hook's call: its effect's name, and the words that decided it."}
        args: {type: object}
        proposed_args: {type: object, description: "The agent's own, if they were edited."}
        digest: {type: string}
        requester: {$ref: "#/components/schemas/Person"}
        purpose: {type: string}
        rule: {type: string}
        channel: {type: string}
        votes: {type: array, items: {type: object}}
        needs: {type: array, items: {type: object}}
        preview: {type: object, description: Only for an approver.}
        created: {type: string, format: date-time}
        deadline: {type: string, format: date-time}
        ended_by: {$ref: "#/components/schemas/Person"}
        note: {type: string}
        reason: {type: string}
        result: {type: object, description: "If it is private, only its caller is given it."}
        exit_status: {type: integer}
        private_bytes: {type: integer, description: "The size of the output, if that is private."}
        claims: {type: object, description: "Those of its caller's JWT that are set to be shown."}
        postcheck: {type: object, description: "Its deadline and, once it has ended, its finding, reason and shown."}
        undoes: {type: string, description: The ID of the request that it takes back.}
        frozen: {type: boolean, description: A freeze covers it.}
        warnings: {type: array, items: {type: string}}
        revealed: {type: boolean}
        steps: {type: array, items: {$ref: "#/components/schemas/Request"}, description: "Every step of a shared card. A verdict is on them all."}
    NewTask:
      type: object
      additionalProperties: false
      required: [text]
      properties: {text: {type: string}, channel: {type: string}, key: {type: string}}
    Task:
      type: object
      additionalProperties: false
      required: [id, state, requests]
      properties:
        id: {type: string}
        state: {enum: [working, waiting, done, failed]}
        answer: {type: string}
        requests: {type: array, items: {type: object}}
