import { Hono } from "hono";
import { graphql } from "ponder";
import { db } from "ponder:api";
import tables from "ponder:schema";

const api = new Hono();
api.use("/graphql", graphql({ db, schema: tables }));

export default api;
