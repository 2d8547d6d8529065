// Node loads this before a program that cannot be told to listen on loopback only.
import net from "node:net";

const { listen } = net.Server.prototype;

net.Server.prototype.listen = function (where, ...others) {
  const callbacks = others.filter((other) => typeof other === "function");
  return listen.call(this, { host: "127.0.0.1", port: where?.port ?? where }, ...callbacks);
};
