"""Certificates, users and listeners for a broker that is run as companies run one."""

import subprocess

from tests.services.processes import free_port, program

USER = "watcher"
PASSWORD = "hunter 2!"
KEY_PASSWORD = "open sesame"
# The broker checks this scope and the expiry of a token, and closes a connection at that expiry.
SCOPE = "kafka"

PROPERTIES = """
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,MUTUAL:SSL,SASL:SASL_SSL,\
ASTRAY:PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.crt
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl.plain.sasl.jaas.config={login}.plain.PlainLoginModule required \
user_{user}="{password}";
listener.name.sasl.scram-sha-256.sasl.jaas.config={login}.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config={login}.scram.ScramLoginModule required;
listener.name.sasl.oauthbearer.sasl.jaas.config={login}.oauthbearer.OAuthBearerLoginModule \
required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="{scope}";
listener.name.sasl.oauthbearer.connections.max.reauth.ms=3600000
"""


class Security:
    """Three more listeners for the broker, and the files that their clients need.

    `mutual` needs a client's certificate, and `sasl` a password or a token. `astray` advertises an
    address at which nothing listens.
    """

    def __init__(self, folder):
        self.folder = folder
        self.mutual = f"127.0.0.1:{free_port()}"
        self.sasl = f"127.0.0.1:{free_port()}"
        self.astray = f"127.0.0.1:{free_port()}"
        self._certify("ca", "-noenc")
        self._certify("stranger", "-noenc")
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        self._certify("broker", "-noenc", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
        self._certify("client", "-passout", f"pass:{KEY_PASSWORD}", *signed)
        pem = "".join((folder / f"broker.{part}").read_text() for part in ("key", "crt"))
        (folder / "broker.pem").write_text(pem)

        self.listeners = f",MUTUAL://{self.mutual},SASL://{self.sasl},ASTRAY://{self.astray}"
        self.advertised = self.listeners.replace(self.astray, f"127.0.0.1:{free_port()}")
        login = "org.apache.kafka.common.security"
        self.properties = PROPERTIES.format(
            folder=folder, login=login, user=USER, password=PASSWORD, scope=SCOPE
        )
        self.users = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)
        ]

    def _certify(self, name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key"]
        command = [program("openssl"), "req", "-x509", *key, "-subj", f"/CN={name}", *options]
        subprocess.run(
            [*command, "-out", f"{name}.crt"], cwd=self.folder, check=True, capture_output=True
        )
