// The default validator would send the schema's address to another host.
SwaggerUIBundle({ dom_id: "#swagger-ui", url: "openapi.json", deepLinking: true, validatorUrl: null });
